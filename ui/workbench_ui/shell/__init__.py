"""What surrounds the pages: the top bar, the rail, the jobs bar, the start page, and the dialogs of the menu."""
