"""Times ops alone, for providers whose own trace cannot: those that queue their work, or compile it whole."""
