"""Further questions to a bootstrap: functions of its entries, their differences and their ranks.

All of them work from what a result keeps, and so never call the statistic again.
"""
