- name: Install the greeting
  hosts: localhost
  gather_facts: false
  vars:
    config_map:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: greeting
      data:
        message: "{{ greeting }}, {{ audience }}!"
        installedBy: "{{ ansible_operator_meta.name }}"
        from: "{{ repo_url if repo_url is defined else repo_name }} {{ release }}"
  tasks:
    # kubectl finds the pod's account and namespace by itself.
    - name: Apply the ConfigMap
      ansible.builtin.command:
        cmd: kubectl apply --server-side --filename -
        stdin: "{{ config_map | to_json }}"
      changed_when: true

    # It stands for a slow step, so that `kubectl deployer follow` has a task to show.
    - name: Let the greeting sink in
      ansible.builtin.wait_for:
        timeout: "{{ pauseSeconds }}"
      when: pauseSeconds is defined
