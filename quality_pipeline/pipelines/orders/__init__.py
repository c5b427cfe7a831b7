"""Daily orders: cleaned in pandas, joined to their customers and summed in SQL."""
