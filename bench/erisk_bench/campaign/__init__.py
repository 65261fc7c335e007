"""The round protocols of MentalRiskES and eRisk: a client and a practice server."""
