opt:
  bins: null  # 500, or fewer for a small reference
  solver: root  # or iterate
