package com.anylogic.engine;

public interface ReinforcementLearningDataAccessor<R extends Agent, O, A, C> {
  O createObservation();
  A createAction();
  C createConfiguration();
  void getObservation(R r, O o);
  void applyAction(R r, A a);
  void applyConfiguration(R r, C c);
  boolean checkEpisodeStopCondition(R r);
}
