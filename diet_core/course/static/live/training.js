// The training loop. Each epoch is one call of a step's graph, and one that measures the pictures.
/** @import { Collection, Experiment, Job, Measured, Model, Rim, Run, Task } from "./types.js" */
/** @import { Tensor, Tensors } from "./types.js" */

import { floats, numbers } from "./model.js";

/** @template From, To @param {Record<string, From>} object @param {(value: From) => To} change */
export const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

/**
 * Returns the files that a run takes. Those of every method are small, and come along, so that
 * one run is enough for all of them to work offline.
 * @param {Model} model @param {Task} task
 */
export function filesOfRun({ manifest, filesFor }, { pictures, prompts, drawings }) {
  return [
    ...filesFor([...pictures, ...(drawings?.pictures ?? [])], prompts),
    ...Object.values(manifest.adapter),
    ...Object.values(manifest.experiments).flatMap(({ graph, adapters, prototypes = adapters }) => [
      ...manifest.graphs[graph],
      adapters,
      prototypes,
    ]),
  ];
}

/**
 * Returns a function that says what the model with an edit makes of a collection's pictures.
 * @param {Model} model @param {Pick<Collection, "pictures" | "prompts">} collection
 * @param {Rim} rim @param {number} radius @param {Job} job
 */
export async function measurer(model, { pictures, prompts }, { angles, reach }, radius, job) {
  const texts = await model.embed(prompts, job);
  const features = await model.features(pictures, job);
  const inputs = { ...features, ...mapValues({ texts, angles, reach, radius }, floats) };
  return async (/** @type {Tensor} */ edit) =>
    /** @type {Measured} */ (mapValues(await model.run("measure", { ...inputs, edit }), numbers));
}

/**
 * Fetches a run's files, and opens its graphs while its pictures are read or encoded.
 * @param {Model} model @param {Task} task @param {Experiment} experiment @param {Job} job
 */
export async function prepare(model, task, experiment, job) {
  await model.load(filesOfRun(model, task), job);
  job.report("Starting the model");
  const opening = ["measure", experiment.graph].map(model.open);
  await Promise.all([...opening, model.features(task.pictures, job)]);
}

/**
 * Yields the run after each epoch. Once the job is stopped, the model is measured as it stands.
 * @param {Model} model @param {Task} task @param {Experiment} experiment @param {Job} job
 * @returns {AsyncGenerator<Run>}
 */
export async function* train(model, task, experiment, job) {
  await prepare(model, task, experiment, job);
  const { names, rim, drawings } = task;
  const rimOf = (from = 0, to = Infinity) => ({ ...rim, angles: rim.angles.slice(from, to) });
  const measure = await measurer(model, task, rimOf(0, names.length), experiment.radius, job);
  const measureDrawings =
    drawings && (await measurer(model, drawings, rimOf(names.length), experiment.radius, job));
  const texts = await model.embed(task.prompts, job);
  const fixed = await fixedInputs(model, task, experiment, texts, job);

  job.signal.throwIfAborted(); // until the first step, there is no run to give a verdict on

  const start = await model.readFloats(experiment.adapters);
  const zeros = new Float32Array(start.length);
  let state = mapValues(
    { adapters: start, first_moment: zeros, second_moment: zeros, brakes: 0 },
    floats,
  );
  /** @type {Run | undefined} */
  let run;
  for (let epoch = 0; !run?.ending; epoch++) {
    const inputs = { ...fixed, ...state, epoch: floats(epoch) };
    const { adapters, first_moment, second_moment, edit, ...outputs } = await model.run(
      experiment.graph,
      inputs,
    );
    state = { adapters, first_moment, second_moment, brakes: outputs.brakes };
    const step = mapValues(outputs, numbers);
    const log = { epoch, step, ...(await measure(edit)), drawings: await measureDrawings?.(edit) };
    const logs = [...(run?.logs ?? []), log];
    run = { task, experiment, texts, logs, edits: [run?.edits[0] ?? edit, edit] };
    if (step.at_rest) run.ending = "rest";
    else if (epoch === experiment.values.epochs) run.ending = "epochs";
    else if (job.signal.aborted) run.ending = "stopped";
    yield run;
  }
}

/**
 * Returns the inputs of a step that are the same in every epoch.
 * @param {Model} model @param {Task} task @param {Experiment} experiment
 * @param {number[][]} texts @param {Job} job @returns {Promise<Tensors>}
 */
async function fixedInputs(model, task, { values, prototypes, targets = [] }, texts, job) {
  const shots = task.pictures.filter(({ role }) => role === "shot");
  const inputs = mapValues({ ...values, texts, prototypes: texts.slice(1) }, floats);
  if (prototypes) inputs.prototypes.data = await model.readFloats(prototypes);
  const data = BigInt64Array.from(targets, BigInt);
  inputs.targets = { type: "int64", dims: [targets.length], data };
  return { ...inputs, ...(await model.features(shots, job)) };
}
