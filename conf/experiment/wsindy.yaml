# @package _global_
defaults:
  - override /data: fields
  - override /model: wsindy
  - override /problem: orszag_tang
