package toy;

import com.anylogic.engine.*;
import com.anylogic.engine.analysis.*;

public class Main extends Agent {
  public double capacity = 100;
  double stock, rate;
  double[] w;
  int mode;
  long busy;
  boolean wild;
  String label;
  double[] costs;
  int[][] cells;
  public DataSet history = new DataSet();
  public StatisticsDiscrete waits = new StatisticsDiscrete();
  public StatisticsContinuous level = new StatisticsContinuous();
  public HistogramSimpleData simple = new HistogramSimpleData();
  public HistogramSmartData smart = new HistogramSmartData();
  public Histogram2DData grid = new Histogram2DData();
  public double sold;
  public void update_sold() {}
  public double leadTime = 1.5;
  public TimeUnits getUnitsOf_leadTime() {
    return TimeUnits.HOUR;
  }
  public String[] getParameterNames() {
    return new String[] {"capacity"};
  }
  @SuppressWarnings("unchecked")
  public <T> T getParameter(String n) {
    return (T) (Double) capacity;
  }
  public void advance() {
    Utilities.sleep(busy);
    if (mode == -1)
      throw new IllegalStateException("toy event failed");
    if (mode == -3)
      e.finish();
    if (mode == -4)
      Runtime.getRuntime().halt(3);
    e.holdsClock = mode == 4;
    double d = 10 * uniform();
    stock += rate - d;
    sold += d;
  }
}
