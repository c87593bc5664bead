# Daily mean temperatures, in °F, from the University of Dayton's Average Daily Temperature Archive:
# the files of 25 stations, stacked, with the columns City, Station, Month, Day, Year and AvgTemperature.
# A missing reading is -99. Some rows have the year 200 or 201, one has day 0, and some days come twice.
source: ${DATA}/city_temperature.csv.gz
id: Station
time: [Year, Month, Day]
target: AvgTemperature
horizon: 7
missing_values: [-99]
aggregate: mean  # a few days have two different readings
static: City
metric: mae
# Each model with and without the city. The report gives the error 1 to 7 days ahead.
models:
  xgboost:
  xgboost_no_city: {family: xgboost, static: false}
  lstm:
  lstm_no_city: {family: lstm, static: false}
  gru:
  gru_no_city: {family: gru, static: false}
