"""The durable record: policy versions, charges, stored answers and tokens."""
