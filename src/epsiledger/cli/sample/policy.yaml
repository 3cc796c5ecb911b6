# The sample clinic. Everything here is public knowledge: none of it is read off private rows.
populations:
  patients:
    budget: {epsilon: 3, delta: 1.0e-7}   # for life, over every user and dataset
    composition: gdp                      # basic | advanced | gdp
    size: 200000                          # roughly how many people, which delta is checked against

datasets:
  clinic:
    population: patients
    source: clinic.duckdb                 # a file or folder beside this one, a URL, or ${VARIABLE}
    query: {epsilon: 0.1}                 # the price of a query that names none
    refresh: daily                        # an answer is replayed free until then
    tables:
      visits:
        person: patient_id
        max_rows: 1000                    # a loose ceiling for one person
        columns:                          # columns not listed do not exist for analysts
          region:
            type: text
            values: [north, south, east, west, centre, coast, lakes, islands]
          diagnosis: {type: text}         # no list: its keys are selected privately
          age: {type: integer, bounds: [0, 100]}
          cost: {type: real, bounds: [0, 5000]}
          visited_at: {type: timestamp, bounds: [2024-01-01T00:00:00, 2025-12-31T23:59:59]}
          insured: {type: boolean}
      patients:
        person: patient_id
        max_rows: 1
        columns:
          sex: {type: text, values: [F, M]}
          birth_year: {type: integer, bounds: [1920, 2025]}
          plan: {type: text, values: [basic, plus, premium]}
      regions:
        public: true

users:                                    # example users
  ana: {roles: [analyst], team: growth}
  ben: {roles: [analyst], team: growth}
  cora: {roles: [compliance]}

grants:                                   # no grant, no access; every cap that covers a query holds
  - {team: growth, dataset: clinic, epsilon: 2}
  - {user: ben, dataset: clinic, epsilon: 0.5, per: month}
