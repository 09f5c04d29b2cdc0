"""The browser workbench: `screens` are its pages, and `parts` are what they are made of."""
