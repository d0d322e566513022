nav:
  - timing.py
  - see-what-runs.py
  - profiling.py
  - slow-compile.py
  - recompilation.py
  - roofline.py
  - case-study.py
