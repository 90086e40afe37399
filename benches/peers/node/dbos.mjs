// DBOS on PostgreSQL: workflows of ten steps, which the worker starts by itself.

import { DBOS } from '@dbos-inc/dbos-sdk';

import { begin, order, perform, run } from './protocol.mjs';

/**
 * @param {number} id
 * @returns {Promise<void>}
 */
async function tenSteps(id) {
  for (let step = 0; step < 10; step++) {
    await DBOS.runStep(async () => null, { name: String(step) });
  }
  perform(id);
}

const workflow = DBOS.registerWorkflow(tenSteps);
DBOS.setConfig({ name: 'benchmark', systemDatabaseUrl: order.url, logLevel: 'error', enableOTLP: false });
await DBOS.launch();

let next = 0;

/** @returns {Promise<void>} */
async function work() {
  begin();
  for (let id = next++; id < order.own_jobs; id = next++) await workflow(id);
}

await run(workflow, () => Promise.all(Array.from({ length: order.concurrency ?? 1 }, work)));
