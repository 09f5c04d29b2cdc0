"""The workbench's look. Fonts and icons are the ones that Streamlit ships, so nothing is fetched."""

from pathlib import Path

ASSETS = Path(__file__).parent / "assets"
SETTINGS = {
    "theme.baseFontSize": 15,
    "theme.baseRadius": "8px",
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#6750d8",
    "theme.light.backgroundColor": "#ffffff",
    "theme.light.secondaryBackgroundColor": "#f5f6f9",
    "theme.light.textColor": "#1d2029",
    "theme.light.borderColor": "#dddfe6",
    "theme.dark.primaryColor": "#8874ee",
    "theme.dark.backgroundColor": "#12141a",
    "theme.dark.secondaryBackgroundColor": "#1c1f28",
    "theme.dark.textColor": "#e6e8ee",
    "theme.dark.borderColor": "#2f3340",
}
