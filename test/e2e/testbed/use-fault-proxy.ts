import { afterAll, beforeAll } from 'vitest';
import { startFaultProxy, type FaultProxy } from './fault-proxy.js';
import type { TestbedOptions } from './testbed.js';
import { useTestbed } from './use-testbed.js';

/** A testbed with two replicas, which reach the API server through a fault proxy. `start` starts those that are down. */
export function useProxiedTestbed(options?: TestbedOptions) {
  const bed = useTestbed({ replicas: 2, ...options, install: false });
  const proxy = {} as FaultProxy;
  const start = () => bed.jobgate.start({ apiServerUrl: proxy.url });

  beforeAll(async () => {
    Object.assign(proxy, await startFaultProxy(bed.cluster));
    await bed.jobgate.install();
    await start();
  });
  afterAll(() => proxy.close?.());

  return { bed, proxy, start };
}
