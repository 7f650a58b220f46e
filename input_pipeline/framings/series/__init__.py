"""What the framings of time series share: the order of rows, calendars and checks of times."""
