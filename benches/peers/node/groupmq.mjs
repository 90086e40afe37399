// groupmq, with a group for each tenant.

import { Queue, Worker } from 'groupmq';
import { Redis } from 'ioredis';

import { order, perform, run } from './protocol.mjs';

const groups = order.tenants === 'None' ? 1 : order.tenants.Sequences;
const redis = new Redis(order.url, { maxRetriesPerRequest: null });
/** @type {Queue<{ id: number, text: string }>} */
const queue = new Queue({ redis, namespace: 'default' });

await run(
  (id) => queue.add({ groupId: String(id % groups), data: { id, text: '' } }),
  () => {
    const concurrency = order.concurrency ?? undefined;
    return new Worker({ queue, concurrency, handler: async (job) => perform(job.data.id) }).run();
  },
);
