# Weekly dengue cases in San Juan and Iquitos, and their weather, from the CDC and NOAA through DrivenData's
# DengAI (the training labels and the training features). The files share city, year and weekofyear.
# Only the weather has a date, and its weeks start 7 to 9 days apart. San Juan ends two years before Iquitos.
source: ${DATA}/dengue_cases.csv
join: ${DATA}/dengue_weather.csv
id: city
time: week_start_date
target: total_cases
horizon: 8
past: [precipitation_amt_mm, station_avg_temp_c, reanalysis_specific_humidity_g_per_kg]
