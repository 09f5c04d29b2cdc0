"""An analysis as people see it: tables, charts, panels and exports."""
