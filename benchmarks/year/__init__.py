"""A year in the life: real feeds replayed run by run through the gate, as they are and with accidents."""
