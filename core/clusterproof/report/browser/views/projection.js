// Project samples onto a gene set's axis, with the formulas of segregation/projection.py.

const MIN_AXIS_SQUARED_PER_GENE = 1e-20;

function computeMean(values) {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}

/** Standardize by the sample standard deviation. Constant values give zeros. */
export function computeZScores(values) {
  if (values.every((value) => value === values[0])) return values.map(() => 0);
  const mean = computeMean(values);
  const squares = values.reduce((sum, value) => sum + (value - mean) ** 2, 0);
  return values.map((value) => (value - mean) / Math.sqrt(squares / (values.length - 1)));
}

/**
 * Return the samples' [alpha, beta], or null if the two class centroids coincide.
 * `roles` has 0 for a reference sample, 1 for a test sample and otherwise -1.
 */
export function projectSamples(experiment, set, roles) {
  const genes = [];
  for (const gene of experiment.getMembers(set)) {
    const z = computeZScores(experiment.getValues(gene));
    const [origin, end] = [0, 1].map((role) => computeMean(z.filter((_, i) => roles[i] === role)));
    if (z.some(Boolean)) genes.push({ z, origin, axis: end - origin });
  }
  const axisSquared = genes.reduce((sum, { axis }) => sum + axis * axis, 0);
  if (axisSquared <= MIN_AXIS_SQUARED_PER_GENE * genes.length) return null;
  const sumOverGenes = (sample, computeTerm) =>
    genes.reduce((sum, { z, origin, axis }) => sum + computeTerm(z[sample] - origin, axis), 0);
  const alpha = roles.map((_, sample) => sumOverGenes(sample, (x, a) => (x * a) / axisSquared));
  const beta = roles.map((_, sample) => {
    const residualSquared = sumOverGenes(sample, (x) => x * x) - alpha[sample] ** 2 * axisSquared;
    return Math.sqrt(Math.max(residualSquared, 0)) / genes.length;
  });
  return [alpha, beta];
}

/**
 * Find the tested samples that the 2-means split of the set in `row` assigns to the other class.
 * Cluster labels are arbitrary, so they are mapped to the classes so as to minimize that number.
 */
export function findMisplacedSamples({ roles, splits }, row) {
  const tested = [...roles.keys()].filter((sample) => roles[sample] >= 0);
  // `splits` comes from numpy.packbits: one row of bytes per set, most significant bit first.
  const offset = row * Math.ceil(tested.length / 8);
  const getCluster = (index) => (splits[offset + (index >> 3)] >> (7 - (index & 7))) & 1;
  const matches = tested.filter((sample, index) => getCluster(index) === roles[sample]);
  const mismatches = tested.filter((sample, index) => getCluster(index) !== roles[sample]);
  return mismatches.length <= matches.length ? mismatches : matches;
}
