from jax_cookbook.cli import main

main()
