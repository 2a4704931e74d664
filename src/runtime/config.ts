import { z } from 'zod';

const amount = z.number().nonnegative();

/** Unknown keys are passed over: during an upgrade, the old server reads the new chart's values. */
const CONFIG = z.object({
  failurePolicy: z.enum(['Ignore', 'Fail']).default('Ignore'),
  readSecrets: z.boolean().default(true),
  helmReleases: z.boolean().default(true),
  manageBindings: z.boolean().default(true),
  recordNamespaces: z.array(z.string()).default([]),
  detectRepairs: z.boolean().default(true),
  argoCdNamespace: z.string().default('argocd'),
  replace: z.boolean().default(true),
  argoCdLabelTracking: z.boolean().default(false),
  historyPerSeries: amount.default(50),
  historyPerNamespace: amount.default(50_000),
  historyTotal: amount.default(100_000),
  terminationMessages: z.boolean().default(true),
  waitForResources: z.array(z.string()).default([]),
  historyMaxAgeDays: amount.default(365),
  finishedJobMaxAgeDays: amount.default(30),
  finishedJobsPerNamespace: amount.default(100),
});

/** The chart's values, which reach the server through a ConfigMap so that it needs no restart. */
export type Config = z.infer<typeof CONFIG>;

export const CONFIG_KEY = 'config.json';
export const DEFAULT_CONFIG = CONFIG.parse({});

/** A null stands for the default. */
export function parseConfig(text: string): Config {
  const { data, error } = CONFIG.safeParse(JSON.parse(text, (_key, value: unknown) => value ?? undefined));
  if (data) return data;
  const key = error.issues[0]?.path[0] as keyof Config | undefined;
  throw new Error(
    key
      ? `${key} is not valid. Its default is ${String(DEFAULT_CONFIG[key]) || 'empty'}`
      : `${CONFIG_KEY} must hold an object`,
  );
}
