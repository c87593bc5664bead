# Four stores and six items. The data is GENERATED, not observed: `python generate.py` writes it.
source: sales.csv
id: [store, item]
time: date
target: units
horizon: 28
static: [region, family]
future: [price, promo]
preset: fast

quantiles: [0.1, 0.5, 0.9, 0.95]           # the p95 is the service level
totals: [14, week, month]                  # an order must last 14 days
hierarchy: [[], [region], [region, item]]  # the company, its regions, and each item in a region's warehouse
monotone: {price: down, promo: up}         # a price cut never lowers the forecast
scenarios:
  promotion: {price: {factor: 0.9}, promo: {value: 1}, steps: [15, 21]}
overrides: overrides.csv
explain: true
