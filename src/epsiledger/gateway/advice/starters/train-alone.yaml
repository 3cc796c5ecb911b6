# One hospital trains a model by DP-SGD, so that it can be given out. The patients are synthetic.
kind: train
name: Risk of readmission
parties: {hospital: stays}
epsilon: 2
sql: SELECT age, nights, readmitted FROM stays WHERE NOT held_out
test_sql: SELECT age, nights, readmitted FROM stays WHERE held_out
label: readmitted
rounds: 40

try:
  datasets:
    stays:
      rows:
        stays: |
          SELECT i AS patient, 18 + (hash(i) % 75)::INT AS age, 1 + i % 19 AS nights,
                 i % 4 = 0 AS held_out, age + 2 * nights + 40 * random() > 100 AS readmitted
          FROM range(12000) t(i)
      tables:
        stays:
          person: patient
          max_rows: 1
          columns:
            age: {type: integer, bounds: [18, 100]}
            nights: {type: integer, bounds: [1, 30]}
            held_out: {type: boolean}
            readmitted: {type: boolean}
