"""A fit of an ODE model, with Diffrax and Optimistix."""
