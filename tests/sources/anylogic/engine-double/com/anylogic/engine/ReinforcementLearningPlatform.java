package com.anylogic.engine;

public interface ReinforcementLearningPlatform<R extends Agent, O, A, C> {}
