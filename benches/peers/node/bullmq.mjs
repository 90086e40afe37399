// BullMQ's flows: parents with three children each.

import { FlowProducer, Worker } from 'bullmq';
import { Redis } from 'ioredis';

import { begin, order, perform, run } from './protocol.mjs';

const connection = new Redis(order.url, { maxRetriesPerRequest: null });
const flows = new FlowProducer({ connection });
const job = { queueName: 'default', opts: { removeOnComplete: true } };
const children = Array.from({ length: 3 }, () => ({ ...job, name: 'child' }));

await run(
  (id) => flows.add({ ...job, name: 'parent', data: { id }, children }),
  () => {
    const options = { connection, concurrency: order.concurrency ?? 1 };
    return new Worker('default', async ({ name, data }) => (name === 'parent' ? perform(data.id) : begin()), options);
  },
);
