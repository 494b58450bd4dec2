// Preloaded into a pod's processes, in place of the resolv.conf that cannot be mounted. It resolves the
// names in the file KUBELET_HOSTS, whose lines are "ADDRESS NAME", and no others.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int getaddrinfo(const char* name, const char* service, const struct addrinfo* hints, struct addrinfo** found) {
  __typeof__(getaddrinfo)* libc = (__typeof__(getaddrinfo)*)dlsym(RTLD_NEXT, "getaddrinfo");
  struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
  numeric.ai_flags |= AI_NUMERICHOST;

  *found = NULL;
  FILE* hosts = name ? fopen(getenv("KUBELET_HOSTS"), "re") : NULL;
  if (hosts) {
    char in_namespace[512], address[16], listed[256];
    snprintf(in_namespace, sizeof in_namespace, "%s.%s", name, getenv("KUBELET_NAMESPACE"));
    struct addrinfo** last = found;
    while (fscanf(hosts, "%15s %255s", address, listed) == 2) {
      if ((!strcmp(listed, name) || !strcmp(listed, in_namespace)) && !libc(address, service, &numeric, last)) {
        while (*last) last = &(*last)->ai_next;
      }
    }
    fclose(hosts);
  }
  return *found ? 0 : libc(name, service, &numeric, found);
}
