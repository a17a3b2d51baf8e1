# @package _global_
defaults:
  - override /data: fields
  - override /model: wsindy_plain
  - override /problem: orszag_tang
