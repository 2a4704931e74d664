import { nameIn, typeWord } from '../rules/job/kubectl-types.js';

const NAMES_A_JOB = ['explain', 'rerun', 'runs', 'forget'];
const TAKES_VALUE = /^(-n|-o|--namespace|--output|--context|--kubeconfig)$/;
const MAY_LEAD = /^(-A$|--all-namespaces$|-[no].|--(namespace|output|context|kubeconfig)=)/;

function respelled(arg: string): string[] {
  const short = /^(-[no])=(.*)$/.exec(arg);
  if (short) return short.slice(1);
  return [/^--dry-run=(client|server|true)$/.test(arg) ? '--dry-run' : arg];
}

function flagsAtStart(args: string[]): number {
  let at = 0;
  while (TAKES_VALUE.test(args[at] ?? '') || MAY_LEAD.test(args[at] ?? '')) at += TAKES_VALUE.test(args[at]!) ? 2 : 1;
  return at;
}

/** An argument that names a Job or its series, with or without the type. */
export const jobName = (argument: string): string => nameIn(argument, 'job') ?? argument;

/** Accepts what kubectl's users type: flags before the command, `-n=shop`, `--dry-run=client` and `job NAME`. */
export function inCommanderOrder(typed: readonly string[]): string[] {
  const end = typed.includes('--') ? typed.indexOf('--') : typed.length;
  const args = typed.slice(0, end).flatMap(respelled);
  const at = flagsAtStart(args);
  const [command, ...rest] = args.slice(at);
  if (command === undefined) return [...typed];
  const typeAt = flagsAtStart(rest);
  const [type = '', name = ''] = rest.slice(typeAt);
  if (NAMES_A_JOB.includes(command) && ['job', 'pod'].includes(typeWord(type)) && /^[a-z0-9]/.test(name))
    rest.splice(typeAt, 2, `${typeWord(type)}/${name}`);
  return [command, ...args.slice(0, at), ...rest, ...typed.slice(end)];
}
