package toy;

import com.anylogic.engine.*;
import java.util.*;

public class RLExperiment
    extends ExperimentReinforcementLearning<Main, RLExperiment.Obs, RLExperiment.Act, RLExperiment.Cfg> {
  public static class Cfg extends com.anylogic.rl.data.Configuration {
    public double initial;
    public int busyMs;
    public int applyMs;
    public boolean wild;
    public String label;
    public double[] costs;
    public int stallMs;
    public boolean warmsUp;
  }
  public static class Act extends com.anylogic.rl.data.Action {
    public double rate;
    public int mode;
    public double[] weights;
    public int[][] cells;
  }
  public static class Obs extends com.anylogic.rl.data.Observation {
    public double stock;
    public double lastRate;
    public int lastMode;
    public long big;
    public boolean low;
    public String name;
    public double[] weights;
    public int[][] cells;
    public ArrayList<Double> list;
    public Date when;
    public double odd;
    public double[] odds;
  }
  static int applyMs;
  public Main createModel() {
    return new Main();
  }
  public Obs createObservation() {
    return new Obs();
  }
  public Act createAction() {
    return new Act();
  }
  public Cfg createConfiguration() {
    return new Cfg();
  }
  public void applyConfiguration(Main r, Cfg c) {
    if (c.initial < 0)
      throw new IllegalArgumentException("toy configuration refused");
    r.stock = c.initial;
    r.busy = c.busyMs;
    r.wild = c.wild;
    r.label = c.label;
    r.costs = c.costs;
    r.getEngine().stallMs = c.stallMs;
    r.getEngine().warmsUp = c.warmsUp;
    applyMs = c.applyMs;
  }
  public void applyAction(Main r, Act a) {
    Utilities.sleep(applyMs);
    if (a.mode == -2)
      throw new IllegalStateException("toy action refused");
    r.rate = a.rate;
    r.mode = a.mode;
    r.w = a.weights;
    r.cells = a.cells.length > 0 ? a.cells : null;
  }
  public void getObservation(Main r, Obs o) {
    o.stock = r.stock;
    o.lastRate = r.rate;
    o.lastMode = r.mode;
    o.big = 9007199254740993L;
    o.low = r.stock < 10;
    o.name = r.label == null ? "toy" : r.label;
    o.weights = r.w;
    o.cells = r.cells == null ? new int[][] {{1, 2}, {3, 4}} : r.cells;
    o.list = new ArrayList<>(List.of(1.5, 2.0));
    o.when = r.getEngine().date();
    o.odd = r.wild ? Double.NaN : 0;
    o.odds = r.wild ? new double[] {1 / 0.0, -1 / 0.0, Double.NaN, 1e-7, 1e21} : r.costs;
  }
  public boolean checkEpisodeStopCondition(Main r) {
    return r.stock > 1000;
  }
}
