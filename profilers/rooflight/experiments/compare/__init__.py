"""Sets runs beside each other, and says whether they really differ."""
