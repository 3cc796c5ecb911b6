"""The engines that hold the rows, each behind one small adapter."""
