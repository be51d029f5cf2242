"""The one trainer: sparse SIMD passes and iRprop+."""
