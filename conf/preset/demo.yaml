# @package problem
# The defaults of conf/problem/reconnection.yaml.
