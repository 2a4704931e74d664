// A Pepr module that makes jobgate's three patches. It computes no hash and keeps no ledger.
import { createRequire } from 'node:module';

const { a, Capability, PeprModule } = createRequire(`${process.env.BENCH_PEPR}/`)('pepr');

const capability = new Capability({ name: 'jobs', description: 'Labels, Argo CD annotations and TTL' });
capability
  .When(a.Job)
  .IsCreated()
  .Mutate((job) => {
    for (const [key, value] of Object.entries(job.Raw.spec.template.metadata?.labels ?? {})) {
      if (!job.HasLabel(key)) job.SetLabel(key, value);
    }
    job.SetAnnotation('argocd.argoproj.io/hook', 'PostSync');
    job.SetAnnotation('argocd.argoproj.io/hook-delete-policy', 'BeforeHookCreation');
    delete job.Raw.spec.ttlSecondsAfterFinished;
  });

const pepr = { uuid: 'bench', onError: 'ignore', alwaysIgnore: { namespaces: [] } };
new PeprModule({ description: 'bench', pepr }, [capability], { deferStart: true }).start(Number(process.env.PORT));
