- name: Verify the greeting
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the ConfigMap
      ansible.builtin.command: kubectl get configmap greeting --output jsonpath={.data.message}
      register: installed
      changed_when: false

    - name: Compare it with what was asked for
      ansible.builtin.assert:
        that: installed.stdout == greeting ~ ", " ~ audience ~ "!"
        fail_msg: "The ConfigMap says: {{ installed.stdout }}"

    - name: Mark it as verified
      ansible.builtin.command:
        argv: [kubectl, annotate, --overwrite, configmap, greeting, "verifiedBy={{ ansible_operator_meta.name }}"]
      changed_when: true
