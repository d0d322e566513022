"""What the doctor costs a healthy training loop."""
