"""`turnkeeper demo`: a scripted story on a real host."""
