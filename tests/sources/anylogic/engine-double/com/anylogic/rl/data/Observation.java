package com.anylogic.rl.data;

public class Observation {}
