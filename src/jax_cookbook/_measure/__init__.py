"""Takes measurements inside a process that runs JAX."""
