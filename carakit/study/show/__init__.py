"""How results are shown. Nothing here trains or measures, so editing it reruns only the results stage."""
