# Departures per hour from New York's three airports. `make demo` writes departures.csv, one row per flight.
source: departures.csv
id: airport
time: departed
target: flight
horizon: 48

aggregate: count
frequency: h
timezone: America/New_York
holidays: US
