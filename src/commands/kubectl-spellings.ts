const TAKES_VALUE = /^(-n|-o|--namespace|--output|--context|--kubeconfig)$/;
const MAY_LEAD = /^(-A$|--all-namespaces$|-[no].|--(namespace|output|context|kubeconfig)=)/;

function respelled(arg: string): string[] {
  const short = /^(-[no])=(.*)$/.exec(arg);
  if (short) return short.slice(1);
  return [/^--dry-run=(client|server|true)$/.test(arg) ? '--dry-run' : arg];
}

/** Accepts what kubectl's users type: flags before the command, `-n=shop`, `--dry-run=client` and `job NAME`. */
export function inCommanderOrder(typed: readonly string[]): string[] {
  const end = typed.includes('--') ? typed.indexOf('--') : typed.length;
  const args = typed.slice(0, end).flatMap(respelled);
  let at = 0;
  while (TAKES_VALUE.test(args[at] ?? '') || MAY_LEAD.test(args[at] ?? '')) at += TAKES_VALUE.test(args[at]!) ? 2 : 1;
  const [command, ...rest] = args.slice(at);
  if (command === undefined) return [...typed];
  if (command === 'explain' && /^jobs?$/.test(rest[0] ?? '') && /^[a-z0-9]/.test(rest[1] ?? ''))
    rest.splice(0, 2, `job/${rest[1]}`);
  return [command, ...args.slice(0, at), ...rest, ...typed.slice(end)];
}
