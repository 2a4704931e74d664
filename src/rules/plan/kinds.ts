import type { Sender } from '../deployers/deployers.js';
import type { Settings } from './setting-values.js';

export interface KindRules {
  /** How stamps, JobRuns and the JSON field `row` name the kind. */
  row: number;
  description: string;
  /** `resource`: a deployer keeps it as part of what it installed, and sends it again if it goes missing. */
  role: 'foreign' | 'hook' | 'resource' | 'task';
  /** The defaults of these settings. */
  run: Settings['run'];
  ttl: Settings['ttl'];
  'argo-hook': 'none' | 'PostSync' | 'its own phases';
  replace: boolean;
}

export const KINDS = {
  managed: {
    row: 1,
    description: 'made by a CronJob or another controller, or run by another manager',
    role: 'foreign',
    // For one that opts in.
    run: 'on-change',
    ttl: 'keep',
    'argo-hook': 'none',
    replace: false,
  },
  'event-hook': {
    row: 2,
    description: 'a test, delete, rollback or install-only Helm hook, an Argo CD hook, or a hook created by hand',
    role: 'hook',
    run: 'always',
    ttl: 'keep',
    'argo-hook': 'none',
    replace: false,
  },
  'upgrade-hook': {
    row: 3,
    description: 'a Helm hook',
    role: 'hook',
    run: 'on-change',
    ttl: 'remove',
    'argo-hook': 'its own phases',
    replace: false,
  },
  'argo-cd': {
    row: 4,
    description: "an ordinary Job of Argo CD's",
    role: 'resource',
    run: 'on-change',
    ttl: 'guard',
    'argo-hook': 'none',
    replace: true,
  },
  release: {
    row: 5,
    description: "an ordinary Job of Helm's or Flux's",
    role: 'resource',
    run: 'on-change',
    ttl: 'remove',
    'argo-hook': 'PostSync',
    replace: true,
  },
  direct: {
    row: 6,
    description: 'created by kubectl, CI or an API client',
    role: 'task',
    run: 'once',
    ttl: 'remove',
    'argo-hook': 'PostSync',
    replace: true,
  },
} as const satisfies Record<string, KindRules>;

export type Kind = keyof typeof KINDS;

export interface Origin {
  kind: Kind;
  sender: Sender;
  /** The Job's name without its suffix, where that is known to be the revision number of its release. */
  stem?: string;
}

/** An origin as it is stored. */
export interface StoredOrigin {
  row: number;
  sender: Sender;
}

export const roleOf = ({ kind }: Origin): KindRules['role'] => KINDS[kind].role;

export const storedOrigin = ({ kind, sender }: Origin): StoredOrigin => ({ row: KINDS[kind].row, sender });

export function originFrom({ row, sender }: StoredOrigin): Origin {
  return { kind: (Object.keys(KINDS) as Kind[]).find((kind) => KINDS[kind].row === row) ?? 'managed', sender };
}
