// Node's side of the protocol in subject/src, for jobs that do nothing.

import { once } from 'node:events';
import { createInterface } from 'node:readline';

/**
 * @typedef {{ jobs: number, tasks: number }} Load
 * @typedef {object} Order
 * @property {string} url
 * @property {'Work' | { Produce: Load }} role
 * @property {number | null} concurrency
 * @property {number} own_jobs
 * @property {'None' | { Sequences: number }} tenants
 */

/** @type {Order} */
export const order = JSON.parse(process.env.BENCH_ORDER ?? '');

const PRIME = 2147483647n;
const record = { count: 0, checksum: 0, first: 0, last: 0 };

/** @returns {number} Microseconds since 1970. */
function now() {
  return Math.round((performance.timeOrigin + performance.now()) * 1000);
}

/** @returns {void} */
function report() {
  const { count, checksum, first, last } = record;
  console.log(JSON.stringify({ tally: { count, checksum }, first, last, spans: [] }));
}

/**
 * Starts the clock, if it has not started.
 * @returns {void}
 */
export function begin() {
  record.first ||= now();
}

/**
 * The body of every job.
 * @param {number} id
 * @returns {void}
 */
export function perform(id) {
  begin();
  record.last = now();
  record.count += 1;
  record.checksum += Number((BigInt((id + 1) * 48271) % PRIME) ** 2n % PRIME);
}

/**
 * Carries out the order.
 * @param {(id: number) => Promise<unknown>} push Enqueues one job.
 * @param {() => unknown} work Starts the worker.
 * @returns {Promise<never>}
 */
export async function run(push, work) {
  if (order.role === 'Work') {
    let lines = 0;
    const input = createInterface({ input: process.stdin });
    input.on('line', () => {
      report();
      if (++lines === 2) work();
    });
    await once(input, 'close');
  } else {
    const { jobs, tasks } = order.role.Produce;
    let next = 0;
    /** @returns {Promise<void>} */
    const pushAll = async () => {
      for (let id = next++; id < jobs; id = next++) {
        await push(id);
        perform(id);
      }
    };
    await Promise.all(Array.from({ length: tasks }, pushAll));
    report();
  }
  process.exit(0);
}
