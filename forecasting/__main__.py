import sys

from forecasting.cli import console

sys.exit(console())
