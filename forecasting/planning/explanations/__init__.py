"""A forecast as a base, plus what the calendar, each event and each covariate add to it.

The models are asked what they would forecast on ordinary dates with every covariate at its usual value, and then with
one cause at a time put back. So the explanation is that of the ensemble itself, whatever its members.
"""
