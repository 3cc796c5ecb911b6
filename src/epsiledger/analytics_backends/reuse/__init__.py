"""Never pay twice: what stored pieces can answer, and what is left to buy."""
